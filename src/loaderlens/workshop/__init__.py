"""What the workshop's notebooks import: questions, checks, hints and a picture."""

from loaderlens.workshop.journey import Journey, follow
from loaderlens.workshop.question import Question, ask
from loaderlens.workshop.report import Report, check, hint

__all__ = ["Journey", "Question", "Report", "ask", "check", "follow", "hint"]
