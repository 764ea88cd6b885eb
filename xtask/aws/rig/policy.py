"""As much of IAM's evaluation as the stack's policies need."""

from fnmatch import fnmatchcase
from typing import Any

from rig.calls import Permission


def grants(policy: dict[str, Any]) -> set[Permission]:
    """What a policy allows without a condition. Resources may hold wildcards."""

    def listed(value: str | list[str]) -> list[str]:
        return [value] if isinstance(value, str) else value

    return {
        Permission(action, resource)
        for statement in policy["Statement"]
        if statement["Effect"] == "Allow" and "Condition" not in statement
        for action in listed(statement["Action"])
        for resource in listed(statement["Resource"])
    }


def covers(grant: Permission, need: Permission) -> bool:
    # A need names a secret as `name-??????`, and a grant with its six characters.
    same = fnmatchcase(need.resource, grant.resource) or fnmatchcase(grant.resource, need.resource)
    return same and grant.action == need.action
