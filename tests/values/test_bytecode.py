"""Each statement is read alike on every version of Python."""

import textwrap

import pytest

from loaderlens.record.state.bytecode import read_code

STATEMENTS = {
    "self.n += 1": "adds n",
    "self.n = 0": "resets n",
    "self.n = self.n + 1": "adds n",
    "self.n = self.n + len([x for x in rows])": "adds n",
    "self.n = self.n + sum([x for x in rows if x])": "adds n",
    "self.n = self.n + len({k: v for k, v in rows})": "adds n",
    "self.n = self.n + len({y for x in rows for y in x})": "adds n",
    "self.n = self.n + len([[y for y in x] for x in rows])": "adds n",
    "self.n = self.n + sum(x for x in rows)": "adds n",
    "self.n = len([x for x in self.n]) + 1": "adds n",
    "self.n = len([x + self.n for x in rows])": "resets n",
    "self.n = self.n + (1 if rows else 2)": "adds n",
    "self.n = 0 if rows else self.n + 1": "adds n",
    "self.n = self.n + (index or 1)": "adds n",
    "self.n = self.n + (size := len(rows))": "adds n",
    "self.n, self.last = self.n + 1, index": "adds n, resets last",
    "self.rows = [f(x) for x in rows]": "resets rows",
    "self.counts[index] += len([f(x) for x in rows])": "adds counts",
    "self.counts[tuple([f(x) for x in rows])] += 1": "adds counts",
    "self.counts[index] += 1 if rows else 2": "adds counts",
    "self.counts[index] = self.counts[index] + len([x for x in rows])": "adds counts",
    "self.slots[:] = [f(x) for x in rows]": "resets slots",
    "self.slots[index] = [f(x) for x in rows]": "",
    "self.slots[index] = index + 1 if rows else 0": "",
    "del self.slots[max([f(x) for x in rows])]": "resets slots",
    "for key in self.keys: self.counts[key] += 1": "adds counts",
    "random.seed(index)": "seeds",
    "random.seed(sum([ord(x) for x in rows]))": "seeds",
    "random.seed(index or 0)": "seeds",
    "random.seed(index) if rows else None": "seeds",
    "[random.seed(x) for x in rows]": "",
    "with seeded(index): f(rows)": "seeds",
    "print([seed_of(x) for x in rows])": "",
    "first = get_seed() or 0": "",
    "for seed in get_seeds(): break": "",
}
SURROUNDINGS = {
    "last": ("", 0, ""),
    "between others": ("item = g(index)\n", 0, "return item"),
    "in a loop": ("for row in g(rows):\n", 4, "    yield row"),
    "in a branch": ("if index:\n    g()\nelse:\n", 4, "return index"),
    "in a with": ("with self.lock:\n", 4, ""),
    "in a handler": ("try:\n    g()\nexcept KeyError:\n", 4, "return index"),
}


@pytest.mark.parametrize("statement", STATEMENTS)
def test_what_a_statement_does(statement):
    for place, (before, indent, after) in SURROUNDINGS.items():
        body = textwrap.indent(f"{before}{' ' * indent}{statement}\n{after}", "    ")
        namespace = {}
        exec(f"def fetch(self, index, rows):\n{body}", namespace)
        facts = read_code(namespace["fetch"].__code__)
        found = [f"adds {name}" for name in facts.added_to]
        found += [f"resets {name}" for name in facts.reset]
        found += ["seeds"] if facts.seeds else []
        assert ", ".join(found) == STATEMENTS[statement], place
