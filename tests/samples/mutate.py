"""Mutates valid documents at random, and has a JSON Schema validator judge each result.

usage: mutate.py SCHEMA COUNT DOCUMENT...     prints a JSON list of [document, is_valid]
"""

import copy
import json
import random
import sys

from jsonschema import Draft202012Validator

ODD = [
    None, True, False, 0, 1, 1.0, 2, -1, 0.5, 86400, 86401, 1e30, [], {}, [""], [1], {"x": 1}, {"": {}},
    "", " ", "a", "A", "9", "a-b", "a--b", "a-", "-a", "a_b", "a.b", "a:b", "a b", "a\n", "a\rb", "a\0", "é",
    "1.0", "1.0.0", "1.0.0.0", "1.a.0", "١.0.0", "x.json", "https://x", "http://x", "QQ==", "Q===", "=", "<b>", "a < b", "</", "<!",
    "{{", "}}", "{{form.pace}}", "{{form.}}", "{{ form.pace }}", "{{{form.pace}}", "{{secrets.x}}", "{{automation.id}}",
    "a/b", "a//b", "/a", "./a", "a/../b", "...", "skills/", "skills/a", "skills/..", "automations/a/b", "a;b",
]


def parts(value):
    """Every (container, key) in value."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for key in keys:
        yield value, key
        yield from parts(value[key])


class Mutator:
    """Draws its words and sizes from the schema, so that every edge of it is tried."""

    def __init__(self, schema, documents):
        self.random = random.Random(20)
        keywords = [(key, holder[key]) for holder, key in parts(schema)]
        found = lambda *names: [value for key, value in keywords if key in names]
        self.words = [word for words in found("enum") for word in words] + found("const")
        self.keys = [key for members in found("properties") for key in members] + ODD[18:38]
        self.lengths = sorted({63, 64, *(n for n in found("maxLength") if isinstance(n, int))})
        self.counts = sorted({1, *found("maxItems", "maxProperties")})
        self.members = [(key, holder[key]) for it in documents for holder, key in parts(it) if isinstance(key, str)]

    def mutate(self, document):
        pick = self.random.choice
        holder, key = pick([([document], 0), *parts(document)])
        value, is_root = holder[key], holder[key] is document
        move = self.random.randrange(8)
        if isinstance(value, dict) and (is_root or move < 4):
            name, member = pick(self.members) if move % 2 else (pick(self.keys), pick(ODD + self.words))
            value[name] = copy.deepcopy(member)
        elif move == 4:
            del holder[key]
        elif move == 5 and isinstance(holder, dict):
            holder[pick(self.keys)] = holder.pop(key)
        elif isinstance(value, list) and value and move < 4:
            value[:] = [self.twin(value[0], n) for n in range(self.around(self.counts))]
        elif isinstance(value, dict) and value and move == 6:
            first = next(iter(value.values()))
            holder[key] = {f"k{n}": copy.deepcopy(first) for n in range(self.around(self.counts))}
        elif isinstance(value, str) and move < 2:
            holder[key] = value.ljust(self.around(self.lengths), pick("aaa😀"))
        else:
            holder[key] = copy.deepcopy(pick(self.words if move == 7 else ODD))

    def around(self, limits):
        return self.random.choice(limits) + self.random.randrange(2)

    def twin(self, item, n):
        if isinstance(item, dict):
            return {key: f"{it}{n}" if key in ("id", "name") else copy.deepcopy(it) for key, it in item.items()}
        return f"{item}{n}" if self.random.random() < 0.98 else copy.deepcopy(item)


def as_javascript_reads(schema):
    """In Python alone, `$` also matches before a final line feed and `\\d` matches any script's digits."""
    for holder, key in parts(schema):
        if key == "pattern":
            holder[key] = holder[key].replace("$", r"\Z").replace(r"\d", "[0-9]")
    return schema


def main():
    with open(sys.argv[1], encoding="utf-8") as file:
        schema = as_javascript_reads(json.load(file))
    documents = [json.loads(text) for text in sys.argv[3:]]
    validator, mutator = Draft202012Validator(schema), Mutator(schema, documents)
    for document in documents:
        validator.validate(document)
    cases = []
    for n in range(int(sys.argv[2])):
        document = copy.deepcopy(documents[n % len(documents)])
        for _ in range(2 if n % 7 == 0 else 1):
            mutator.mutate(document)
        cases.append([document, validator.is_valid(document)])
    json.dump(cases, sys.stdout)


main()
