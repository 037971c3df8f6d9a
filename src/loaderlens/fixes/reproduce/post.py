"""Splits a post into code, tracebacks, and the prose and output around them."""

import html
import re
from dataclasses import dataclass, field, replace

from loaderlens.fixes.reproduce.errors import EXCEPTION, Raised, errors_in
from loaderlens.fixes.reproduce.source import brief
from loaderlens.fixes.reproduce.statements import (
    SHELL,
    Statement,
    is_code,
    looks_like_code,
    read_statement,
)

MAX_BYTES = 1_000_000
MAX_LINES = 5000
_LONGEST_LINE = 2000
_SPACES = dict.fromkeys(map(ord, "\xa0\u2002\u2003\u2009\u202f\u3000"), " ")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200c\u200d\u2060\0\f"))
_HTML = re.compile(r"(?i)<(!doctype html|html|body|pre)\b[^<>]*>|<p>.*</p>")
_FENCE = re.compile(r"\s*(```|~~~)[\w+ -]*$")
_PROMPT = re.compile(r"^\s*(>>>|In ?\[[\d ]*\]:|\.\.\.+:)( |$)")
_ANSWERS = re.compile(r"(?m)^#* *\d+ Answers?\b.{0,20}$")
_TRACEBACK = re.compile(
    r"Traceback \(most recent call|^\s*File [\"“].*line \d+|^\s*<ipython-input-|^\s*-+> *\d+ "
    r"|^\s*(Cell|Input) In ?\[\d+\]|^\s*(File )?\S+\.py(:\d+,)? in \S"
)


@dataclass
class Post:
    """`said` is all but the code: prose, output and tracebacks."""

    text: str
    statements: list[Statement] = field(default_factory=list)
    traceback: str = ""
    said: str = ""
    errors: list[Raised] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

    def blames(self, name: str) -> bool:
        """Whether the asker's error is that this name is lacking. No repair may supply it."""
        lacks = ("NameError", "AttributeError", "ImportError")
        word = re.compile(rf"(name|attribute) ['`\"]?{re.escape(name)}\b")
        return any(each.type_name in lacks and word.search(each.message) for each in self.errors)


def read_post(text: str) -> Post:
    """Takes plain text, Markdown, or the HTML of a page."""
    if len(text) > MAX_BYTES or len(text.encode(errors="replace")) > MAX_BYTES:
        raise ValueError("The text is over 1 MB. Paste only the question: its code and its error.")
    text = re.sub(r"\r\n?", "\n", text.encode(errors="replace").decode())
    if _HTML.search(text) and not re.search(r"(?m)^\s*```", text.partition("<pre")[0]):
        text = _from_html(text)
    elif re.search(r"&(gt|lt|quot|#39|#x27);", text):
        text = html.unescape(text)
    text = re.sub(r"\x1b\[[\d;]*m", "", _ANSWERS.split(text)[0])
    if text.count("\n") > MAX_LINES:
        raise ValueError(f"The text has over {MAX_LINES:,} lines. Paste only the question.")
    return split(re.sub(r"(?m)^ {0,3}>(?!>) ?", "", text))


def split(text: str) -> Post:
    text = text.translate(_SPACES | _INVISIBLE).expandtabs(4)
    post, lines = Post(text), _without_prompts(text.split("\n"))
    said, traceback, above = [], [], []
    snippets: list[list[Statement]] = [[]]
    number = 0
    while number < len(lines):
        line, count = lines[number], 1
        stripped, snippet = line.strip(), snippets[-1]
        before = snippet[-1] if snippet else None
        if not stripped or (stripped.startswith("#") and not _TRACEBACK.search(line)):
            above.append(stripped)
            said.append(line)
        elif _TRACEBACK.search(line):
            count = _traceback_length(lines, number)
            traceback += lines[number : number + count]
            said += lines[number : number + count]
            above += [""] * count
            snippets.append([])
        elif SHELL.match(line):
            post.repairs.append(f"Left out the shell line {brief(line)}.")
            above.append("")
        elif (read := read_statement(lines, number)) and is_code(read[0], before):
            statement, count, notes = read
            snippet.append(replace(statement, above=tuple(above)))
            post.repairs += notes
            said += re.findall(r"#.*", statement.text)
            above = []
        else:
            count = read[1] if read else 1
            said += lines[number : number + count]
            above += [""] * count
            if not read and looks_like_code(line):
                post.unreadable.append(stripped)
            elif _FENCE.match(line) or re.match(r"[*#]*\w+( \S|.*:)", line):
                snippets.append([])
                above = [""] * len(above)  # they were headings, not comments
        number += count
    for snippet in filter(None, snippets):
        margin = min(each.indent for each in snippet)
        post.statements += [
            replace(each, indent=each.indent - margin, starts_snippet=each is snippet[0])
            for each in snippet
        ]
    post.said, post.traceback = "\n".join(said), "\n".join(traceback)
    post.errors = errors_in(post.traceback, post.said)
    return post


def _without_prompts(lines: list[str]) -> list[str]:
    result, in_entry = [], False
    for line in lines:
        dots = re.match(r"\s*\.\.\.( |$)", line) if in_entry else None
        prompt = _PROMPT.match(line) or dots
        in_entry = prompt is not None
        result.append(line[prompt.end() if prompt else 0 :][:_LONGEST_LINE].rstrip())
    return result


def _traceback_length(lines: list[str], start: int) -> int:
    """Up to the exception. One that was cut short ends at a fence, or at a sentence."""
    for number in range(start, len(lines)):
        line = lines[number]
        if "Traceback (most" not in line and EXCEPTION.match(line.strip(" *`#")):
            return number - start + 1
        is_sentence = not lines[number - 1] and re.match(r"[A-Z][a-z']* [a-z]+ \w+", line)
        if number > start and (_FENCE.match(line) or is_sentence):
            return number - start
    return len(lines) - start


def _from_html(text: str) -> str:
    from bs4 import BeautifulSoup

    page = BeautifulSoup(text, "html.parser")
    # Of a whole page, the question: Stack Exchange's markup, then Discourse's.
    body = page.select_one(".js-post-body, .post-text, .cooked, .topic-body .post") or page
    title = page.find("h1") if body is not page else None
    for tag in body.select("script, style, nav, head"):
        tag.decompose()
    for tag in body.select("br"):
        tag.replace_with("" if str(tag.next_sibling).startswith("\n") else "\n")
    for tag in body.select("pre"):
        tag.replace_with(f"\n```\n{tag.get_text()}\n```\n")
    for tag in body.select("p, div, li, h1, h2, h3, tr"):
        tag.append("\n")
    return f"{title.get_text().strip() if title else ''}\n{body.get_text()}"
