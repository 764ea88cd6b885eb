mod clearing;
mod outbox;
mod reconciliation;
mod watermark;
mod world;
