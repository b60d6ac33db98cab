"""Calls S3 and DynamoDB as an application would, with the credentials in the environment."""

from typing import Any

from botocore.session import Session

s3: Any = Session().create_client("s3", region_name="eu-west-1")
s3.put_object(Bucket="files", Key="a b/ü+1.txt", Body=b"contents" * 1000)
s3.get_object(Bucket="files", Key="a//b.txt", ResponseContentType="text/plain; x=1", VersionId="3")
dynamodb: Any = Session().create_client("dynamodb", region_name="eu-west-1")
dynamodb.list_tables(Limit=5)
