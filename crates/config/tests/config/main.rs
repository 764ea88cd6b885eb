mod desired_state;
mod lifecycle;
mod schedule;
