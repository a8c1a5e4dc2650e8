#!/usr/bin/env bash
# Installs the servers and tools that some tests need, into build/tools or the folder given. Needs micromamba and Maven.
set -euo pipefail
tools=$(realpath -m "${1:-$(dirname "$0")/../build/tools}")
azurite=3.37.0
kafka=4.4.0
command -v micromamba >/dev/null || { echo "The tools come from conda-forge: install micromamba first" >&2; exit 1; }

if [[ ! -x $tools/bin/minio || ! -x $tools/bin/node || ! -x $tools/bin/docker-compose || ! -x $tools/bin/mysqld ]]; then
  micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
    docker-compose 'minio-server>=2025.01.20' 'mysql-server>=9' 'nodejs>=22' >/dev/null
fi
if ! grep -qs "\"version\": \"$azurite\"" "$tools/lib/node_modules/azurite/package.json"; then
  PATH="$tools/bin:$PATH" npm install --global --prefix "$tools" --loglevel error \
    --ignore-scripts --no-audit --no-fund --no-update-notifier "azurite@$azurite" >/dev/null
fi
if [[ ! -f $tools/kafka/kafka_2.13-$kafka.jar ]]; then
  command -v mvn >/dev/null || { echo "The Kafka broker is installed by Maven: install maven first" >&2; exit 1; }
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>contractforge</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$kafka</version></dependency>
  </dependencies>
</project>
POM
  mvn --batch-mode --quiet --file "$work/pom.xml" dependency:copy-dependencies -DoutputDirectory="$work/kafka"
  rm -rf "$tools/kafka"
  mv "$work/kafka" "$tools/kafka"
fi
