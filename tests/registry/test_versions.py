from uuid import uuid4

import pytest

from leafwise.errors import Refusal
from leafwise.registry.gate import Decision
from leafwise.registry.versions import add_challenger, only_machine, put_to_gate, roll_back, versions, with_alias

KIND, MACHINE = "leaf-cnn", "Bay 2/TB#1 'é'"


def challenge(promoted, machine=MACHINE):
    version = add_challenger(KIND, machine, "somewhere", uuid4().hex, {})
    assert with_alias(KIND, machine, "challenger").number == version.number
    put_to_gate(version, lambda champion: Decision(promoted, "why"))


def test_rollback_walks_back_through_champions_and_skips_rejected_versions(store):
    for promoted in (True, True, False, True):
        challenge(promoted)
    challenge(True, "other")
    assert [each.aliases for each in versions(KIND, MACHINE)] == [(), (), (), ("champion",)]
    assert [roll_back(KIND, MACHINE).number for _ in range(2)] == [2, 1]
    with pytest.raises(Refusal, match="none to restore"):
        roll_back(KIND, MACHINE)
    assert [(each.aliases, each.tags["decision"]) for each in versions(KIND, MACHINE)] == [
        (("champion",), "promoted"),
        ((), "rolled back"),
        ((), "rejected"),
        ((), "rolled back"),
    ]
    assert with_alias(KIND, "other", "champion").number == 1
    with pytest.raises(Refusal, match="say which machine"):
        only_machine(KIND, None)
