// Each operation is a function, so that it is one round trip and can fix its query plan without changing the caller's
// session. Otherwise a plan that was cached while the table was small would scan all of it once it is large.
import { FENCED } from "../engine.ts";

const PINNED = `LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
  SET plan_cache_mode = force_generic_plan SET jit = off`;
const RETURNS_ROWS = `RETURNS TABLE (out_key text, out_value text, out_data text) STABLE ${PINNED}`;
const COLUMNS = "key, value, CASE WHEN with_data THEN encode(data, 'hex') END";
const COMMIT = `
  check_keys text[], check_values text[], put_keys text[], put_values text[], put_data bytea[], delete_keys text[]`;

/** Every statement of this release carries it. Fenced functions refuse the statements of cairnfs 0.1.0, which lack it. */
export const RELEASE_MARK = "/* cairnfs format 2 */";
const refusal = (unless: string): string => `
    IF strpos(current_query(), '${RELEASE_MARK}') = 0 AND NOT (${unless}) THEN
      RAISE EXCEPTION '${FENCED}' USING ERRCODE = 'UPGRD';
    END IF;`;

/** Everything but letters and digits is escaped, so a schema's name cannot end a quotation or a function's body. */
export function qualified(schema: string, name: string): string {
  const escaped = schema.replace(/\W/gu, (char) => `\\+${char.codePointAt(0)?.toString(16).padStart(6, "0")}`);
  return `${escaped === schema ? "" : "U&"}"${escaped}"."${name}"`;
}

/**
 * One implicit transaction. The function `_guess` comes last, so if it exists, everything does.
 * Every name has its schema, so that no search path can lead to another store.
 */
export function definitionsOf(schema: string, name: string, { isFenced }: { isFenced: boolean }): string {
  const fence = (unless = "false"): string => (isFenced ? refusal(unless) : "");
  const nameOf = (suffix: string): string => qualified(schema, name + suffix);
  const table = nameOf("");
  return `
  SELECT pg_advisory_xact_lock(hashtext('cairnfs'), hashtext('${name}'));

  DO $$ BEGIN
    IF to_regclass($name$${table}$name$) IS NOT NULL THEN RETURN; END IF;
    -- to_regclass may answer from a cache that is older than the lock, so the table may exist after all.
    BEGIN
      CREATE TABLE ${table} (key text COLLATE "C" PRIMARY KEY, value text NOT NULL, data bytea)
        WITH (toast_tuple_target = 8160);
    EXCEPTION WHEN duplicate_table THEN RETURN;
    END;
    -- LZ4 saves more time than it takes. The other method does not, so without LZ4 rows that fit a page stay plain.
    BEGIN
      EXECUTE $alter$ALTER TABLE ${table} ALTER value SET COMPRESSION lz4, ALTER data SET COMPRESSION lz4,
        ALTER value SET STORAGE MAIN, ALTER data SET STORAGE MAIN, RESET (toast_tuple_target)$alter$;
    EXCEPTION WHEN syntax_error OR feature_not_supported THEN
    END;
  END $$;

  CREATE OR REPLACE FUNCTION ${nameOf("_get")}(keys text[], with_data boolean) ${RETURNS_ROWS} AS $$ BEGIN
    -- A fence lets a starting process read the format, so that it can say which one the store has.
    ${fence("keys = '{!format}'")}
    RETURN QUERY SELECT ${COLUMNS} FROM ${table} WHERE key = ANY (keys);
  END $$;

  CREATE OR REPLACE FUNCTION ${nameOf("_linked")}(wanted text, marker text, prefix text, suffix text)
  ${RETURNS_ROWS} AS $$ BEGIN ${fence()}
    SELECT split_part(split_part(value, marker, 2), '"', 1), value INTO out_key, out_value
      FROM ${table} WHERE key = wanted;
    IF NOT FOUND THEN RETURN; END IF;
    SELECT encode(data, 'hex') INTO out_data FROM ${table} WHERE key = prefix || out_key || suffix;
    RETURN NEXT;
  END $$;

  CREATE OR REPLACE FUNCTION ${nameOf("_scan")}(low text, high text, most bigint, backward boolean, with_data boolean)
  ${RETURNS_ROWS} AS $$ BEGIN ${fence()}
    IF backward THEN
      RETURN QUERY SELECT ${COLUMNS} FROM ${table} WHERE key >= low AND key < high ORDER BY key DESC LIMIT most;
    ELSE
      RETURN QUERY SELECT ${COLUMNS} FROM ${table} WHERE key >= low AND key < high ORDER BY key LIMIT most;
    END IF;
  END $$;

  CREATE OR REPLACE FUNCTION ${nameOf("_commit")}(${COMMIT}) RETURNS boolean ${PINNED} AS $$
  DECLARE claimed text[];
  BEGIN ${fence()}
    -- One pass in key order locks present and missing rows alike. Two statements, one for each kind, could deadlock.
    FOR i IN 1 .. cardinality(check_keys) LOOP
      IF check_values[i] IS NULL THEN
        -- A missing row cannot be locked, so an empty one is inserted in its place.
        INSERT INTO ${table} VALUES (check_keys[i], '') ON CONFLICT DO NOTHING;
        IF FOUND THEN claimed := claimed || check_keys[i]; END IF;
      ELSE
        PERFORM FROM ${table} WHERE key = check_keys[i] AND value = check_values[i] FOR UPDATE;
      END IF;
      IF NOT FOUND THEN
        DELETE FROM ${table} WHERE key = ANY (claimed);
        RETURN false;
      END IF;
    END LOOP;
    IF cardinality(delete_keys) > 0 THEN DELETE FROM ${table} WHERE key = ANY (delete_keys); END IF;
    INSERT INTO ${table} SELECT * FROM unnest(put_keys, put_values, put_data)
      ON CONFLICT (key) DO UPDATE SET value = excluded.value, data = excluded.data;
    RETURN true;
  END $$;

  CREATE OR REPLACE FUNCTION ${nameOf("_guess")}(keys text[], guesses text[], ${COMMIT})
  RETURNS SETOF text ${PINNED} AS $$
  DECLARE actual text[] := ARRAY(SELECT (SELECT value FROM ${table} WHERE key = wanted) FROM unnest(keys) wanted);
  BEGIN ${fence()}
    IF actual = guesses THEN
      IF ${nameOf("_commit")}(check_keys, check_values, put_keys, put_values, put_data, delete_keys) THEN RETURN; END IF;
    END IF;
    RETURN QUERY SELECT unnest(actual);
  END $$;`;
}
