FROM apache/airflow:3.3.2-python3.11

ARG EXTRAS=s3
USER root
RUN install -d -o airflow -g root -m 775 /opt/airflow/warehouse /opt/airflow/state \
 && case "$EXTRAS" in *spark*) \
      apt-get update && apt-get install -y --no-install-recommends default-jre-headless && rm -rf /var/lib/apt/lists/* ;; \
    esac

USER airflow
COPY --chown=airflow:root pyproject.toml README.md /tmp/source/
COPY --chown=airflow:root contractforge /tmp/source/contractforge
COPY --chown=airflow:root contractforge_provider /tmp/source/contractforge_provider
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" "/tmp/source[${EXTRAS}]"
