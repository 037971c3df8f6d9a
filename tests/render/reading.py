"""Reads a view's HTML as a person would."""

from bs4 import BeautifulSoup


def parsed(html):
    return BeautifulSoup(str(html), "html.parser")


def words(element):
    return " ".join(element.get_text(" ").split())


def texts(html, selector):
    return [words(element) for element in parsed(html).select(selector)]
