mod clearing;
mod world;
