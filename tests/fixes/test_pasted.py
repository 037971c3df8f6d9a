import pytest

from loaderlens.fixes.pasted import read_pasted

CASES = {
    "output": (">>> x = [1]\n>>> x\n[1]\n>>> y = 2", "x = [1]\nx\n\ny = 2"),
    "block": (
        ">>> for n in range(2):\n...     print(n)\n...\n0\n1",
        "for n in range(2):\n    print(n)\n\n\n",
    ),
    "dots in output": (">>> x\ntensor([1,\n        ...,\n...\n        9])", "x\n\n\n\n"),
    "indented output": (">>> print(frame)\n   a  b\n0  1  2", "print(frame)\n\n"),
    "traceback": (
        '>>> f()\nTraceback (most recent call last):\n  File "<stdin>", line 1\nNameError: f',
        "f()\n\n\n",
    ),
    "indented post": ("    >>> x = (1,\n    ...      2)\n    (1, 2)", "x = (1,\n     2)\n"),
    "no dots": (
        ">>> class A:\n    def f(self):\n        pass\n\n    x = 1\n\n>>> A.x\n1",
        "class A:\n    def f(self):\n        pass\n\n    x = 1\n\nA.x\n",
    ),
    "no dots, then output": (
        ">>> if x:\n    print(1)\nelse:\n    print(2)\n\n1",
        "if x:\n    print(1)\nelse:\n    print(2)\n\n",
    ),
    "no dots in a call": (">>> f(1,\n      2)\n3", "f(1,\n      2)\n"),
    "code, then prompts": ("x = 1\n\n>>> x\n1", "x = 1\n\nx\n"),
    "banner": ("$ python\nPython 3.8.2 (default)\n>>> x = 1", "\n\nx = 1"),
    "ipython": (
        "In [1]: def f():\n   ...:     return 1\n\nIn [2]: f()\nOut[2]: 1",
        "def f():\n    return 1\n\nf()\n",
    ),
    "fences": ("```python\n>>> x\n1\n```", "\nx\n\n"),
    "no-break spaces": ("if x:\n\xa0\xa0y = 1", "if x:\n  y = 1"),
    "docstring, then prompts": (
        'def f():\n    """\n    >>> f()\n    """\n>>> f()',
        'def f():\n    """\n    >>> f()\n    """\nf()',
    ),
}


@pytest.mark.parametrize(("pasted", "code"), CASES.values(), ids=CASES)
def test_prompts_and_output_go_and_lines_keep_their_numbers(pasted, code):
    assert read_pasted(pasted).code == code
    assert code.count("\n") == pasted.count("\n")


@pytest.mark.parametrize(
    "code",
    [
        'def f():\n    """\n    >>> f()\n    1\n    """\n    ...',
        '%matplotlib inline\ntext = """\n>>> 1\n```\n\xa0"""',
        'def f():\n    """\n    >>> f()\n    """\n    print "a syntax error"',
        "",
    ],
)
def test_plain_code_is_left_as_it_is(code):
    assert read_pasted(code) == (code, False)
