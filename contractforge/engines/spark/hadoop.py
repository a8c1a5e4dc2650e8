"""Locations and their credentials, as Hadoop's file systems name them."""

from __future__ import annotations

from contractforge.storage import aws
from contractforge.storage.locations import Location, Remote

_S3A = {
    "access_key_id": "access.key",
    "secret_access_key": "secret.key",
    "session_token": "session.token",
    "endpoint": "endpoint",
    "region": "endpoint.region",
}
_ANONYMOUS = "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider"


def hadoop_path(path: Location) -> str:
    return str(path).replace("s3://", "s3a://", 1)


def literal_path(path: Location) -> str:
    """The path with wildcards escaped, since Spark's readers take a path as a glob."""
    return "".join(f"\\{char}" if char in "\\*?[]{}" else char for char in hadoop_path(path))


def hadoop_options(path: Location | None) -> dict[str, str]:
    """Credentials for this bucket or account only. GCS takes its credentials from the cluster."""
    if not isinstance(path, Remote):
        return {}
    if not (signed := aws.signed_in(path.options) if path.cloud == "s3" else path.options):
        return {}
    given = {aws.plain_name(name).removeprefix("azure_storage_"): value for name, value in signed.items() if value}
    scheme, bucket = hadoop_path(path).split("/")[0].rstrip(":"), path.bucket.split("/")[-1]
    options: dict[str, str] = {}
    if path.cloud == "s3":
        options = {_S3A[name]: value for name, value in given.items() if name in _S3A}
        options |= {"path.style.access": "true"} if "endpoint" in options else {}
        options |= {"aws.credentials.provider": _ANONYMOUS} if aws.is_anonymous(given) else {}
        options = {f"fs.s3a.bucket.{bucket}.{name}": value for name, value in options.items()}
    elif path.cloud == "adls":
        options = {f"fs.azure.{name}.{bucket.split('@')[-1]}": value for name, value in _azure(given).items()}
    # Hadoop would otherwise cache its first client for the bucket, with that client's credentials.
    return options | {f"fs.{scheme}.impl.disable.cache": "true"}


def _azure(given: dict[str, str]) -> dict[str, str]:
    if "account_key" in given:
        return {"account.key": given["account_key"]}
    if "sas_token" in given:
        return {"account.auth.type": "SAS", "sas.fixed.token": given["sas_token"]}
    if not {"tenant_id", "client_id", "client_secret"} <= given.keys():
        return {}
    return {
        "account.auth.type": "OAuth",
        "account.oauth.provider.type": "org.apache.hadoop.fs.azurebfs.oauth2.ClientCredsTokenProvider",
        "account.oauth2.client.id": given["client_id"],
        "account.oauth2.client.secret": given["client_secret"],
        "account.oauth2.client.endpoint": f"https://login.microsoftonline.com/{given['tenant_id']}/oauth2/token",
    }
