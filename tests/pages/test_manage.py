from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client

from console import tokens
from console.models import Token
from ledger import providers
from ledger.models import Channel, Service


def test_an_admin_sets_up_a_working_channel_and_each_change_names_them(team, provider):
    browser = team.admin.browser
    person = {"username": "owner3", "password": "a long enough password", "active": "on"}
    browser.post("/manage/people/new/", person)
    assert User.objects.get(username="owner3").check_password(person["password"])
    browser.post("/manage/services/new/", {"name": "billing", "owners": ["owner3"]})
    form = {
        "name": "refunds",
        "service": "billing",
        "criticality": "critical",
        "url": provider.url,
        "method": "POST",
        "headers": "X-Team: billing",
        "refusal_statuses": "402, 409",
        "key_header": "X-Key",
        "key_retention": "24h",
    }
    assert "needs two people" in browser.post("/manage/channels/new/?provider=http", form).text
    browser.post("/manage/channels/new/?provider=http", {**form, "criticality": "low"})
    channel = Channel.objects.get(name="refunds")
    assert channel.settings["refusal_statuses"] == [402, 409]
    assert channel.guarantee.terms.key_retention == timedelta(hours=24)
    made = browser.post("/manage/tokens/", {"holder": "Service billing", "name": "till"})
    assert (
        tokens.actor_for(made.context["secret"]).service_id
        == Service.objects.get(name="billing").id
    )
    browser.post(f"/manage/tokens/{Token.objects.get(name='till').id}/revoke/")
    assert tokens.actor_for(made.context["secret"]) is None
    changes = team.admin.get("/audit?actor=admin1&service=billing").json()["items"]
    assert [entry["event"] for entry in reversed(changes)] == [
        "service_created",
        "role_created",
        "alerting_created",
        "channel_created",
        "token_created",
        "token_changed",
    ]


def test_saving_a_channels_form_unchanged_changes_nothing(team, provider):
    settings = {
        "url": provider.url,
        "method": "PUT",
        "headers": {"A": "b"},
        "retry_statuses": [503],
    }
    channel = team.channel(
        settings=settings, timeout="1500ms", duplicate_window="forever", rate_limit=0.5
    )
    before, path = Channel.objects.values().get(), f"/manage/channels/{channel.id}/"
    form = team.admin.browser.get(path).context["form"]
    values = {field.name: field.value() for field in form if field.value() not in (None, "")}
    assert team.admin.browser.post(path, values).status_code == 302
    assert Channel.objects.values().get() == before
    refused = team.admin.browser.post(path, {**values, "url": "nowhere"})
    assert list(refused.context["form"].errors) == ["url"]


@pytest.mark.parametrize("name", providers.names())
def test_every_provider_has_a_form(team, name):
    form = team.admin.browser.get(f"/manage/channels/new/?provider={name}").context["form"]
    assert set(providers.get(name).model_fields) <= set(form.fields)


def test_only_admins_manage_and_none_can_lock_themselves_out(team):
    assert team.owner.browser.get("/manage/people/").status_code == 403
    assert Client().get("/manage/people/")["Location"].startswith("/accounts/login/")
    own = team.admin.browser.post(f"/manage/people/{team.admin.holder.id}/", {"active": "on"})
    assert "your own access" in own.text
