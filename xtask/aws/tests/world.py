"""All that surrounds the stack: a control plane, SAP and a Loader, an AWS account and a Terraform root."""

import json
import os
import subprocess
import time
import urllib.request
import uuid
from pathlib import Path

import boto3
from botocore.config import Config
from rig.server import Rig

HANDLER = "musterstadt-prod"
STACK = f"duebridge-{HANDLER}"
OBJECTS = ["debtors", "contract_accounts", "open_items", "payments", "installment_plans"]
PATIENCE = 900

PROVIDER = {
    "skip_metadata_api_check": True,
    "skip_credentials_validation": True,
    "s3_use_path_style": True,
}


def http(method, url, body=None, token=None):
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        request, timeout=PATIENCE
    ) as reply:
        return json.load(reply)


def wait_for(answer):
    deadline = time.monotonic() + PATIENCE
    while not (value := answer()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return value


class World:
    def __init__(self, folder, cleanup, items=400):
        self.folder, self.cleanup = folder, cleanup
        self.root = Path(os.environ["DUEBRIDGE_TEST_ROOT"])
        self.said = []
        self.rig = Rig(folder)
        cleanup.callback(self.rig.close)
        self.s3, self.iam, self.states, self.scheduler, self.secrets, self.dynamodb = (
            boto3.client(service, endpoint_url=self.rig.url)
            for service in ["s3", "iam", "stepfunctions", "scheduler", "secretsmanager", "dynamodb"]
        )
        self.functions, self.cloudwatch, self.kms = (
            boto3.client(service, endpoint_url=self.rig.url, config=Config(read_timeout=PATIENCE))
            for service in ["lambda", "cloudwatch", "kms"]
        )
        self.sandbox = json.loads(self._serve("sandbox", "--json", "--items", str(items)))
        self.url = self._serve("serve", "--data", folder / "control").split()[-1]
        self.employee = self._token("employee")
        record = {"id": HANDLER, "name": "Musterstadt", "project": "Musterstadt", "system": "P01"}
        http("POST", f"{self.url}/api/data-handlers", record, self.employee)
        self.pipeline = self._token("pipeline", "--handler", HANDLER)
        collector = {"token": self._token("collector", "--handler", HANDLER)}
        self.secret_values = {f"prod/{use}": value for use, value in self.sandbox["secrets"].items()}
        self.secret_values["prod/control-plane"] = collector

    def _serve(self, *arguments):
        command = [os.environ["DUEBRIDGE_TEST_BINARY"], *arguments, "--listen", "127.0.0.1:0"]
        server = self.cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.cleanup.callback(server.terminate)
        return server.stdout.readline()

    def _token(self, role, *more):
        command = ["token", "create", "--data", self.folder / "control", "--role", role, *more]
        return subprocess.check_output([os.environ["DUEBRIDGE_TEST_BINARY"], *command], text=True).strip()

    def control(self, method="GET", route="", body=None):
        return http(method, f"{self.url}/api/data-handlers/{HANDLER}{route}", body, self.employee)

    def describe(self, **fields):
        self.control("PUT", body=self.control() | fields)

    def describe_whole(self):
        self.describe(
            sap={"base_url": self.sandbox["sap"]},
            delivery={"url": self.sandbox["loader"]},
            secrets={"sap": "prod/sap", "loader": "prod/loader", "control_plane": "prod/control-plane"},
            schedule={"cron": "30 6 * * 1-5", "time_zone": "Europe/Vienna"},
            retry={"attempts": 2, "max_wait_seconds": 0.1},
            retention_days=30,
        )

    def store_secret(self, name):
        self.secrets.create_secret(Name=name, SecretString=json.dumps(self.secret_values[name]))

    def status(self):
        return self.control()["status"]

    def manifests(self, run_id=None):
        """Of one run, by default the latest, by object."""
        newest_first = self.control(route="/runs?limit=200")["items"]
        run_id = run_id or newest_first[0]["run_id"]
        return {manifest["object"]: manifest for manifest in newest_first if manifest["run_id"] == run_id}

    def admin(self, method, route, body=None):
        return http(method, self.sandbox["admin"] + route, body)

    def assert_loader_equals_sap(self):
        assert self.admin("GET", "/diff")["differences"] == []
        loader = self.admin("GET", "/loader")
        assert loader["violations"] == [] and loader["invented_amounts"] == []

    def set_module_inputs(self, **inputs):
        """Leaves the example as users get it, and overrides it."""
        inputs = {"allow_destroy": True, "state_shards": 1, "step_retries": 2} | inputs
        self.inputs = inputs
        override = {"provider": {"aws": PROVIDER}, "module": {"duebridge": inputs}}
        (self.root / "test_override.tf.json").write_text(json.dumps(override))

    def _run(self, command, expect, variables):
        # The provider calls S3 Control at <account>.127.0.0.1, which only a proxy can make sense of. With
        # the rig as the proxy for everything, nothing can leave the machine either.
        environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        environment |= dict.fromkeys(["AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"], self.rig.url)
        environment |= {"TF_CLI_ARGS": "-no-color", "DUEBRIDGE_STACK": STACK} | variables
        environment = {name: value for name, value in environment.items() if value is not None}
        done = subprocess.run(
            command, env=environment, check=False, capture_output=True, text=True, timeout=PATIENCE
        )
        self.said += [done.stdout, done.stderr]
        assert done.returncode == expect, done.stdout + done.stderr
        # Terraform wraps its messages.
        return done.stdout, " ".join(done.stderr.split())

    def tofu(self, *arguments, expect=0):
        return self._run(["tofu", f"-chdir={self.root}", *arguments], expect, {})

    def plan_with_the_token(self, expect):
        """Without `deploy`: the module reads the desired state itself."""
        inputs = {"control_plane_url": self.url, "handler_id": HANDLER, "pipeline_token": self.pipeline}
        (self.folder / "inputs.tfvars.json").write_text(json.dumps(inputs | {"desired_state_file": None}))
        zip_file = (
            []
            if (self.root / ".duebridge").exists()
            else [f"-var=lambda_zip={os.environ['DUEBRIDGE_TEST_ZIP']}"]
        )
        file = f"-var-file={self.folder}/inputs.tfvars.json"
        return self.tofu("plan", "-input=false", "-detailed-exitcode", file, *zip_file, expect=expect)

    def cli(self, *arguments, expect=0, **variables):
        return self._run([os.environ["DUEBRIDGE_TEST_CLI"], *arguments], expect, variables)

    def cli_json(self, *arguments, expect=0):
        return json.loads(self.cli(*arguments, "--json", expect=expect)[0])

    def deploy(self, *flags, expect=0, **variables):
        where = ["--control-plane", self.url, "--handler", HANDLER, "--root", self.root]
        flags = ["--zip", os.environ["DUEBRIDGE_TEST_ZIP"], *flags]
        variables["DUEBRIDGE_PIPELINE_TOKEN"] = self.pipeline
        return self.cli("deploy", *where, *flags, expect=expect, **variables)

    def schedule(self):
        return self.scheduler.get_schedule(Name=STACK)

    def fire_schedule(self):
        """What EventBridge would do, and moto does not."""
        return self.start(self.schedule()["Target"]["Input"])

    def watch(self):
        """Fires the watch's schedule, and gives the metric that it has logged."""
        target = self.scheduler.get_schedule(Name=f"{STACK}-watch")["Target"]
        reply = self.functions.invoke(FunctionName=target["Arn"], Payload=target["Input"])
        assert "FunctionError" not in reply, reply["Payload"].read()
        lines = self.rig.lambdas.log.read_text().splitlines()
        return json.loads([line for line in lines if line.startswith('{"_aws"')][-1])

    def request(self, **order):
        """Makes a request in the control plane, and fires the watch until it has ended."""
        route = f"/requests/{self.control('POST', '/requests', order)['id']}"
        self.watch()
        assert self.control(route=route)["status"] != "pending"

        def ended():
            request = self.control(route=route)
            if request["status"] != "running":
                return request
            wait_for(lambda: all(map(self.ended, self.executions())))
            self.watch()
            return None

        return wait_for(ended)

    def start(self, text):
        machine, name = self.schedule()["Target"]["Arn"], str(uuid.uuid4())
        return self.states.start_execution(stateMachineArn=machine, name=name, input=text)["executionArn"]

    def ended(self, execution):
        described = self.states.describe_execution(executionArn=execution)
        return described if described["status"] != "RUNNING" else None

    def scheduled_run(self):
        execution = self.fire_schedule()
        return wait_for(lambda: self.ended(execution))

    def executions(self):
        listed = self.states.list_executions(stateMachineArn=self.schedule()["Target"]["Arn"])["executions"]
        return [execution["executionArn"] for execution in listed]

    def history(self, execution):
        pages = self.states.get_paginator("get_execution_history").paginate(executionArn=execution)
        return [event for page in pages for event in page["events"]]
