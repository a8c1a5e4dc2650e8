from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager

DENIED = {"outsider": lambda dag_id, entity: "shop" in dag_id, "no_xcoms": lambda dag_id, entity: entity is not None}


class PerDag(SimpleAuthManager):
    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        if details and details.id and user.username in DENIED and DENIED[user.username](details.id, access_entity):
            return False
        return super().is_authorized_dag(method=method, user=user, access_entity=access_entity, details=details)
