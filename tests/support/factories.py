import factory
from django.contrib.auth.models import User
from django.db import transaction

from console.config import save
from console.config.specs import ChannelSpec
from ledger.access import roles
from ledger.models import Channel, Service

PASSWORD = "correct horse battery"


class PersonFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = User

    username = factory.Sequence(lambda n: f"person{n}")
    email = factory.LazyAttribute(lambda person: f"{person.username}@example.com")
    password = factory.django.Password(PASSWORD)


class ServiceFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Service
        skip_postgeneration_save = True

    name = factory.Sequence(lambda n: f"service{n}")

    @factory.post_generation
    def support(service, create, people):
        roles.set_people(service, roles.SUPPORT, people or [])

    @factory.post_generation
    def owners(service, create, people):
        roles.set_people(service, roles.OWNER, people or [PersonFactory()])


class ChannelFactory(factory.django.DjangoModelFactory):
    """Takes what a configuration file would say. The same name again updates the channel."""

    class Meta:
        model = Channel

    name = factory.Sequence(lambda n: f"channel{n}")
    service = factory.SubFactory(ServiceFactory)
    provider = "http"
    settle_time = "0s"
    pause_after = 0

    @classmethod
    @transaction.atomic
    def _create(cls, model, service, **spec):
        return save.channel(ChannelSpec(service=service.name, **spec))
