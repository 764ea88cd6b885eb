use super::Outcome;
use super::stack::Stack;

pub(super) fn check_quietly(stack: &Stack) -> Outcome {
    stack.ask::<String>(&crate::wire::Command::StateMachine).map(drop)
}
