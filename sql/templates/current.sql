-- A published table, as of each study's latest run. `store/tables.py` has the tables, and docs/store.md their rows.
CREATE VIEW {table} AS
SELECT * EXCLUDE (run_key)
FROM read_parquet('{store}/tables/{table}/*.parquet', union_by_name = true, hive_partitioning = false)
SEMI JOIN studies USING (cancer_type, run_key);
