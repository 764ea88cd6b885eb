"""Checks the signature of each call that Duebridge makes, and records what IAM would have to allow."""

import io
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from moto.core import DEFAULT_ACCOUNT_ID
from werkzeug.wrappers import Request, Response

from rig.lambdas import SECRET_KEY

AUTHORIZATION = re.compile(
    r"Credential=(?P<key_id>[^/]+)/\d+/(?P<region>[^/]+)/(?P<service>[^/]+)/aws4_request, ?"
    r"SignedHeaders=(?P<headers>[^,]+), ?Signature=(?P<signature>\w+)"
)


@dataclass(frozen=True)
class Permission:
    action: str
    resource: str


@dataclass(frozen=True)
class Call:
    key_id: str
    operation: str
    needs: frozenset[Permission]

    @property
    def role(self) -> str:
        return self.key_id.split(".")[0]


class Recorder:
    """WSGI middleware in front of moto, which itself checks neither signatures nor policies."""

    def __init__(self, moto: WSGIApplication) -> None:
        self.calls: list[Call] = []
        # Called before a call takes effect. What it gives is the answer, in place of moto's.
        self.before_call: Callable[[Call], Response | None] = lambda call: None
        # Called when a call has taken effect, before its caller hears of it.
        self.after_call: Callable[[Call], None] = lambda call: None
        self._moto = moto

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        agent = environ.get("HTTP_USER_AGENT", "") + environ.get("HTTP_X_AMZ_USER_AGENT", "")
        if "app/duebridge" not in agent:
            return self._moto(environ, start_response)
        request = Request(environ)
        body = request.get_data()
        environ["wsgi.input"] = io.BytesIO(body)
        signed = AUTHORIZATION.search(request.headers.get("Authorization", ""))
        if signed is None or not _is_rightly_signed(request, body, signed):
            refusal = json.dumps(
                {"__type": "InvalidSignatureException", "message": "botocore signs it otherwise"}
            )
            reply: Iterable[bytes] = Response(refusal, 403)(environ, start_response)
            return reply
        call = _describe(request, body, signed)
        if (instead := self.before_call(call)) is not None:
            reply = instead(environ, start_response)
            return reply
        answer = b"".join(self._moto(environ, start_response))
        self.calls.append(call)
        self.after_call(call)
        return [answer]


def _is_rightly_signed(request: Request, body: bytes, signed: re.Match[str]) -> bool:
    names = signed["headers"].split(";")
    if any(name.lower().startswith("x-amz-") and name.lower() not in names for name, _ in request.headers):
        return False
    is_s3 = signed["service"] == "s3"
    if is_s3 and request.headers.get("x-amz-content-sha256") != sha256(body).hexdigest():
        return False
    url = f"http://{request.host}{request.environ['RAW_URI']}"
    same = AWSRequest(request.method, url, {name: request.headers[name] for name in names}, body)
    same.context["timestamp"] = request.headers["x-amz-date"]
    credentials = Credentials(signed["key_id"], SECRET_KEY)
    signer = (S3SigV4Auth if is_s3 else SigV4Auth)(credentials, signed["service"], signed["region"])
    expected: str = signer.signature(signer.string_to_sign(same, signer.canonical_request(same)), same)
    return expected == signed["signature"]


def _describe(request: Request, body: bytes, signed: re.Match[str]) -> Call:
    service = signed["service"]
    operation = request.headers.get("x-amz-target", "").rpartition(".")[2]
    arn = f"arn:aws:{service}:{signed['region']}:{DEFAULT_ACCOUNT_ID}"
    document = json.loads(body) if operation else None
    if service == "s3":
        path = unquote(urlsplit(request.environ["RAW_URI"]).path).strip("/")
        operation = f"{request.method.title()}Object" if "/" in path else "ListBucket"
        needs = [(operation, f"arn:aws:s3:::{path}")]
    elif service == "secretsmanager" and document and "SecretId" in document:
        # A secret's ARN ends in six random characters.
        needs = [(operation, f"{arn}:secret:{document['SecretId']}-??????")]
    elif service == "dynamodb" and document:
        needs = [(action, f"{arn}:table/{table}") for action, table in _dynamodb_actions(operation, document)]
    elif service == "lambda":
        operation = "InvokeFunction"
        function = unquote(request.path).split("/")[3]
        needs = [(operation, function if function.startswith("arn:") else f"{arn}:function:{function}")]
    elif service == "states" and document:
        needs = [(operation, document.get("stateMachineArn") or document["executionArn"])]
    else:
        operation = operation or parse_qs(body.decode())["Action"][0]
        needs = [(operation, "*")]
    permissions = frozenset(Permission(f"{service}:{action}", resource) for action, resource in needs)
    return Call(signed["key_id"], operation, permissions)


def _dynamodb_actions(operation: str, document: dict[str, Any]) -> list[tuple[str, str]]:
    if operation == "TransactWriteItems":
        parts = [part for step in document["TransactItems"] for part in step.items()]
        return [(f"{kind}Item", body["TableName"]) for kind, body in parts]
    return [(operation, table) for table in document.get("RequestItems") or [document["TableName"]]]
