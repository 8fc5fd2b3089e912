"""Read and update a study's curation rules."""

from typing import Any

from django.db import transaction

from federation.accounts.models import User
from federation.audit.services import record_audit_event
from preprocessing.reasons import Reason
from studies.catalog.reasons import list_inapplicable_reasons
from studies.core.models import Study
from studies.curation.models import RuleEffect, Rules
from training.outcomes import Outcome

RULE_FIELDS = [field.name for field in Rules._meta.fields if field.name not in ("id", "study")]
CONFIGURABLE_REASONS = [Reason(name) for name in RULE_FIELDS if name in set(Reason)]
MINIMUM_STANDARD_FIELDS = [name for name in RULE_FIELDS if name not in CONFIGURABLE_REASONS]


def list_rule_fields(outcome: Outcome) -> list[str]:
    """Return the `RULE_FIELDS` that apply in a study of `outcome`."""
    inapplicable_reasons = list_inapplicable_reasons(outcome)
    return [name for name in RULE_FIELDS if name not in inapplicable_reasons]


def get_study_rules(study: Study) -> Rules:
    """Return the saved rules of `study`, or unsaved default rules."""
    return Rules.objects.filter(study=study).first() or Rules(study=study)


def build_permissive_rules() -> Rules:
    """Return unsaved rules that include every usable image."""
    effects = {reason.value: RuleEffect.KEEP for reason in CONFIGURABLE_REASONS}
    return Rules(**effects, min_pixels=0, min_images=0)


def get_reasons_with_effect(rules: Rules, outcome: Outcome, effect: RuleEffect) -> list[Reason]:
    values = serialize_rules(rules, outcome)
    return [reason for reason in CONFIGURABLE_REASONS if values.get(reason) == effect]


def serialize_rules(rules: Rules, outcome: Outcome) -> dict[str, Any]:
    return {name: getattr(rules, name) for name in list_rule_fields(outcome)}


def format_rule(name: str, value: Any) -> tuple[str, str]:
    """Return the display labels of the rule field `name` and of its `value`."""
    field: Any = Rules._meta.get_field(name)
    label = field.verbose_name
    return label[0].upper() + label[1:], str(dict(field.flatchoices).get(value, value))


@transaction.atomic
def update_rules(*, study: Study, actor: User, **values: Any) -> Rules:
    """Set the rule fields in `values` for `study`. Frozen datasets store a separate copy."""
    previous_values = serialize_rules(get_study_rules(study), study.outcome)
    rules, _ = Rules.objects.update_or_create(study=study, defaults=values)
    changes = {name: value for name, value in values.items() if value != previous_values[name]}
    if changes:
        record_audit_event(actor, "study.rules_changed", study, **changes)
    return rules
