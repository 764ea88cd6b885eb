"""Mends what moto lacks, or gets wrong, for this stack."""

import json
import threading
from typing import Any

import xmltodict
from moto.core.config import default_user_config
from moto.core.responses import ActionResult
from moto.dynamodb import exceptions
from moto.dynamodb.comparisons import get_filter_expression
from moto.dynamodb.models import DynamoDBBackend
from moto.dynamodb.responses import DynamoHandler
from moto.s3.models import FakeBucket
from moto.s3.responses import S3Response
from moto.stepfunctions.parser.asl.component.state.exec.state_task.service import state_task_service_sfn
from moto.stepfunctions.parser.backend import execution_worker
from moto.stepfunctions.parser.models import StepFunctionsParserBackend
from moto.stepfunctions.responses import StepFunctionResponse

Json = dict[str, Any]


def close_gaps() -> None:
    _run_state_machines()
    _let_state_machines_start_executions()
    _keep_tags_of_new_buckets()
    _serialize_dynamodb()
    DynamoDBBackend.transact_write_items = _transact
    # moto ignores a policy's conditions, so "deny without TLS" would deny everything.
    FakeBucket.get_permission = lambda bucket, action, resource: None


def _run_state_machines() -> None:
    def validate(response: StepFunctionResponse) -> ActionResult:
        StepFunctionsParserBackend._validate_definition(response._get_param("definition"))
        return ActionResult({"result": "OK", "diagnostics": []})

    def execution_context(**fields: Any) -> Json:
        started = fields.pop("StartTime")
        return {"StartTime": f"{started:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z", **fields}

    default_user_config["stepfunctions"] = {"execute_state_machine": True}
    # Terraform's provider makes these two calls.
    StepFunctionResponse.validate_state_machine_definition = validate
    StepFunctionResponse.list_state_machine_versions = lambda _: ActionResult({"stateMachineVersions": []})
    # On AWS `$$.Execution.StartTime` is text.
    execution_worker.ExecutionData = execution_context


def _let_state_machines_start_executions() -> None:
    """A task writes `StateMachineArn` where the API has `stateMachineArn`, and moto does not translate."""

    def to_api(task: Any, parameters: Json) -> None:
        parameters["input"] = json.dumps(parameters.pop("Input"))
        parameters["name"] = parameters.pop("Name")
        parameters["stateMachineArn"] = parameters.pop("StateMachineArn")

    def from_api(task: Any, response: Json) -> None:
        response["ExecutionArn"] = response.pop("executionArn")
        response["StartDate"] = response.pop("startDate").isoformat()

    state_task_service_sfn.StateTaskServiceSfn._normalise_parameters = to_api
    state_task_service_sfn.StateTaskServiceSfn._normalise_response = from_api


def _keep_tags_of_new_buckets() -> None:
    create = S3Response._bucket_response_put

    def create_with_tags(response: S3Response, request: Any, bucket: str, query: Json) -> Any:
        reply = create(response, request, bucket, query)
        if response.body and not query:
            settings = xmltodict.parse(response.body, force_list=["Tag"])["CreateBucketConfiguration"] or {}
            tags = (settings.get("Tags") or {}).get("Tag", [])
            if tags:
                response.backend.put_bucket_tagging(bucket, {tag["Key"]: tag["Value"] for tag in tags})
        return reply

    S3Response._bucket_response_put = create_with_tags


def _serialize_dynamodb() -> None:
    """moto's tables have no locks, and a transaction must be seen whole or not at all."""
    call, lock = DynamoHandler.call_action, threading.Lock()

    def call_alone(handler: DynamoHandler) -> Any:
        with lock:
            return call(handler)

    DynamoHandler.call_action = call_alone


def _transact(backend: DynamoDBBackend, steps: list[Json]) -> None:
    """Checks first and writes then. moto's own copies the whole table for each step, to roll back."""
    if len(steps) > 100:
        raise exceptions.TooManyTransactionsException()
    operations = [next(iter(step.items())) for step in steps]
    keys = [body.get("Key") or {name: body["Item"][name] for name in ("pk", "sk")} for _, body in operations]
    if len({(key["pk"]["S"], key["sk"]["S"]) for key in keys}) < len(keys):
        raise exceptions.MultipleTransactionsException()

    def holds(body: Json, key: Json) -> bool:
        parts = ("ConditionExpression", "ExpressionAttributeNames", "ExpressionAttributeValues")
        condition = get_filter_expression(*(body.get(part) for part in parts))
        return bool(condition.expr(backend.get_item(body["TableName"], key)))

    held = [holds(body, key) for (_, body), key in zip(operations, keys, strict=True)]
    if not all(held):
        unmet = ("ConditionalCheckFailed", "The conditional request failed", None)
        raise exceptions.TransactionCanceledException([(None, None, None) if ok else unmet for ok in held])
    for kind, body in operations:
        if kind == "Put":
            backend.put_item(body["TableName"], body["Item"])
        elif kind == "Delete":
            backend.delete_item(body["TableName"], body["Key"])
        elif kind != "ConditionCheck":
            raise NotImplementedError(kind)
