"""The compiled training loop for a user's learner, which calls back into Python only for the user's methods."""

from qscope.agents.common.acting import Actor, sample_action, select_action, should_continue, step_env
from qscope.agents.common.controls import NO_ACTION
from qscope.agents.common.exploration import USER_SELECTED
from qscope.agents.common.masks import is_illegal
from qscope.core.callbacks import call_python
from qscope.core.jit import compiled, inlined
from qscope.core.mdp import FAILED, ILLEGAL_VALUE, RUNNING, Array

# Callback commands. The result is written to the message buffer, which ends with the evaluated state's Q-values.
EVALUATE_CURRENT, EVALUATE_NEXT, LEARN_PENDING, LEARN = range(4)
RESULT_SLOT, USER_ACTION_SLOT, ACTION_SLOT, NEXT_ACTION_SLOT, STATUS_SLOT, VALUES_OFFSET = range(6)
SUCCEEDED = 0  # or FAILED


@inlined
def _invoke_callback(callback_address: int, message_buffer: Array, command: int, reward: float) -> bool:
    message_buffer[RESULT_SLOT] = FAILED  # overwritten if the callback completes
    call_python(callback_address, message_buffer, command, reward)
    return message_buffer[RESULT_SLOT] != FAILED


@inlined
def _mask_values(values: Array, state: Array, mask_offset: int) -> None:
    for action in range(len(values)):
        values[action] = ILLEGAL_VALUE if is_illegal(state, mask_offset, action) else max(values[action], ILLEGAL_VALUE)


@compiled
def run_user_learner(
    actor: Actor, until_step: int, callback_address: int, message_buffer: Array, needs_next_action: bool
) -> None:
    values = message_buffer[VALUES_OFFSET:]
    envs = actor.envs
    while should_continue(actor, until_step) and message_buffer[RESULT_SLOT] == SUCCEEDED:
        if not _invoke_callback(callback_address, message_buffer, EVALUATE_CURRENT, 0.0):
            return
        _mask_values(values, envs.states[0], envs.mask_offset)
        if message_buffer[USER_ACTION_SLOT] == NO_ACTION or actor.controls.request[0]["action"] != NO_ACTION:
            action = select_action(actor, 0, values)
        else:
            action = int(message_buffer[USER_ACTION_SLOT])
            actor.stats.last_step[0]["why"] = USER_SELECTED
        message_buffer[ACTION_SLOT] = action
        # Only now is the last step's next action final: the user may have chosen it.
        if needs_next_action and not _invoke_callback(callback_address, message_buffer, LEARN_PENDING, 0.0):
            return
        reward, _, status = step_env(actor, 0, action)
        message_buffer[STATUS_SLOT] = status
        if needs_next_action and status != RUNNING:
            if not _invoke_callback(callback_address, message_buffer, EVALUATE_NEXT, 0.0):
                return
            _mask_values(values, envs.next_states[0], envs.mask_offset)
            message_buffer[NEXT_ACTION_SLOT] = (
                sample_action(actor, values)[0]
                if message_buffer[USER_ACTION_SLOT] == NO_ACTION
                else message_buffer[USER_ACTION_SLOT]
            )
        _invoke_callback(callback_address, message_buffer, LEARN, reward)
