mod desired_state;
mod lifecycle;
mod manifest;
mod schedule;
