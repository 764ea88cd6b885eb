mod clearing;
mod operator;
mod outbox;
mod reconciliation;
mod simulation;
mod watermark;
mod world;
