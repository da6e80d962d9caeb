"""Imported by the process that victims are forked from, so that none of them has to load these again."""

import functools

import boto3
import botocore.session

botocore.session.create_loader = functools.cache(botocore.session.create_loader)
boto3.session.Session("made-up", "made-up", region_name="us-east-1").client("s3", endpoint_url="http://127.0.0.1")
