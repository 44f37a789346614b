from django.db import models


class Order(models.Model):
    email = models.EmailField()
    cents = models.PositiveIntegerField()

    def __str__(self) -> str:
        return f"Order {self.pk}"
