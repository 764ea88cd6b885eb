//! Every ignored test with `postgres` in its name, against a real server.

use crate::postgres::Postgres;

pub fn run() -> anyhow::Result<()> {
    Postgres::start()?.test("postgres")
}
