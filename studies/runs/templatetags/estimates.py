from django import template

from studies.runs.results.notes import format_estimate_note

register = template.Library()
register.filter("estimate_note", format_estimate_note)
