"""A snapshot's launches as its journal has them, each with the last record of its operator."""

import json


def recorded_launches(snapshot):
    launches, operators = [], {}
    for line in (snapshot / "journal.jsonl").read_text().splitlines():
        record = json.loads(line)
        if record["type"] == "operator":
            operators[record["id"]] = record
        elif record["type"] == "launch":
            launches.append(record)
        elif record["type"] == "outcome":
            launches[-1]["outcome"] = record
        elif record["type"] == "withdrawal":
            launches.pop()
    return [each | {"operator": operators.get(each.get("operator"))} for each in launches]


def sizes_of(launch, bounds):
    return [each["contents"]["size"] for each in launch["buffers"] if each.get("bounds") == bounds]


def tensors_of(launch):
    return {each["name"]: each for each in launch["operator"].get("tensors", [])}
