"""Signs each request again with botocore and the credentials in the environment, and compares.

It prints the method, the target, the signature's region and service, and the verdict.
"""

import hashlib
import os
import re

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from lab_site import Site, serve

KEYS = [os.environ[f"AWS_{name}"] for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")]
FIELDS = r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/aws4_request, SignedHeaders=(\S+), Signature=(\w+)"


class Aws(Site):
    def check(self) -> None:
        body = self.read_body()
        key, region, service, names, signature = re.findall(FIELDS, self.headers["Authorization"])[0]
        signed = {name: self.headers[name] for name in names.split(";")}
        request = AWSRequest(self.command, f"https://{signed['host']}{self.path}", signed, body)
        request.context["timestamp"] = signed["x-amz-date"]
        kind = S3SigV4Auth if service == "s3" else SigV4Auth
        signer = kind(Credentials(KEYS[0], KEYS[1], KEYS[2]), service, region)
        expected = signer.signature(
            signer.string_to_sign(request, signer.canonical_request(request)), request
        )
        claim = signed.get("x-amz-content-sha256", "UNSIGNED")
        is_whole = "UNSIGNED" in claim or claim == hashlib.sha256(body).hexdigest()
        is_valid = is_whole and (key, signed["x-amz-security-token"], signature) == (
            KEYS[0],
            KEYS[2],
            expected,
        )
        print(self.command, self.path, region, service, "valid" if is_valid else "invalid", flush=True)
        self.reply(200 if is_valid else 403, b"", {})

    do_GET = do_PUT = do_POST = check


serve(Aws)
