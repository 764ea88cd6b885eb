mod postgres_pool;
