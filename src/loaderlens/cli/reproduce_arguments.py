"""The options of ``loaderlens reproduce``."""

import argparse


def add_reproduce_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("file", metavar="FILE", help="text, Markdown or HTML; - for stdin")
    command.add_argument("--code", action="store_true", help="print the code, and run nothing")
    command.add_argument("--markdown", action="store_true", help="print an answer to post")
    command.add_argument("--notebook", metavar="OUT", help="also write a notebook")
    command.add_argument("--max-seconds", type=float, default=60, metavar="S", help="by default 60")
