from django import forms

from federation.hospitals.models import Hospital


class HospitalForm(forms.Form):
    name = Hospital._meta.get_field("name").formfield()
    description = Hospital._meta.get_field("description").formfield(label="Description (optional)")
