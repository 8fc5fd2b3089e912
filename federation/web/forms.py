"""Form rendering in Bootstrap's markup, and display of conflict errors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.db.models.fields import BLANK_CHOICE_LABEL
from django.forms.renderers import TemplatesSetting
from django.utils.safestring import SafeString

from federation.common.errors import ConflictError

type Choice = tuple[Any, Any]


class BootstrapBoundField(forms.BoundField):
    def as_widget(self, *args: Any, **kwargs: Any) -> SafeString:
        if isinstance(widget := self.field.widget, forms.Select):
            widget.choices = list(self._relabel_blank_choice(widget.choices))
        return super().as_widget(*args, **kwargs)

    def _relabel_blank_choice(self, choices: Iterable[Choice]) -> Iterator[Choice]:
        """Relabel the blank option in `choices`: Django's label implies a required value."""
        for value, label in choices:
            if label != BLANK_CHOICE_LABEL or value != "":
                yield value, label
            elif not self.field.required:
                yield value, "None"
            elif self.value() in self.field.empty_values:
                yield value, "Choose…"

    def build_widget_attrs(self, attrs: dict[str, Any], widget: Any = None) -> dict[str, Any]:
        classes_by_type = {"select": "form-select", "checkbox": "form-check-input"}
        css_class = classes_by_type.get(self.widget_type, "form-control")
        if self.errors:
            css_class += " is-invalid"
        return {**super().build_widget_attrs(attrs, widget), "class": css_class}


class BootstrapFormRenderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"
    bound_field_class = BootstrapBoundField


@contextmanager
def add_conflicts_to_form(form: forms.BaseForm) -> Iterator[None]:
    """Catch a conflict error and add its problems to the non-field errors of `form`."""
    try:
        yield
    except ConflictError as error:
        for problem in error.problems:
            form.add_error(None, problem)
