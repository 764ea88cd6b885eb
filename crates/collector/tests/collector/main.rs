mod clearing;
mod outbox;
mod reconciliation;
mod simulation;
mod watermark;
mod world;
