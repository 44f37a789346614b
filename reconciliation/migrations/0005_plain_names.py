from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("reconciliation", "0004_case_ages")]

    operations = [
        migrations.AlterModelTable("Untold", "reconciliation_untold"),
        migrations.RenameModel("Untold", "PendingCallback"),
    ]
