"""Turns a posted question into a script. Text goes in and text comes out: nothing is run."""
