from dataclasses import replace
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client

from steadyhand.errors import UserError
from workers.launch import start_desk
from workflows.labels import DESK


async def test_a_first_start_works_in_a_namespace_that_lacks_the_search_attributes(rig):
    await rig.open()
    request = RegisterNamespaceRequest(namespace=rig.name, workflow_execution_retention_period=timedelta(days=1))
    await rig.client.workflow_service.register_namespace(request)
    rig.handle = await start_desk(Client(**rig.client.config() | {"namespace": rig.name}), rig.desk)
    assert (await rig.handle.describe()).typed_search_attributes[DESK] == rig.name


async def test_a_running_desk_whose_database_was_lost_is_met_with_the_advice_to_restore(rig):
    await rig.open()
    await rig.start_desk()
    with pytest.raises(UserError, match=r"steadyhand restore.*another name"):
        await start_desk(rig.client, replace(rig.desk, ledger_id="of-a-new-database"))
