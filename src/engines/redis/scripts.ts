// Every script gets three keys: a hash of values, a hash of data, and a sorted set that orders the row keys.
// Reads answer with a flat list of key, value, data. Data is never empty, so "" stands for none.
const PRELUDE = `
  local VALUES, DATA, ORDER = KEYS[1], KEYS[2], KEYS[3]
  local function rows(keys, with_data)
    local found = {}
    for _, key in ipairs(keys) do
      local value = redis.call('HGET', VALUES, key)
      if value then
        local at = #found
        found[at + 1], found[at + 2], found[at + 3] = key, value, with_data and redis.call('HGET', DATA, key) or ''
      end
    end
    return found
  end`;

const BODIES = {
  /** The arguments are the row keys. */
  cairnfsGet: "return rows(ARGV, true)",

  /** The arguments are the key, the marker, the prefix and the suffix. The guessed id takes the key's place in the answer. */
  cairnfsLinked: `
    local value = redis.call('HGET', VALUES, ARGV[1])
    if not value then return {} end
    local _, marker_end = string.find(value, ARGV[2], 1, true)
    local id = marker_end and string.match(value, '^[^"]*', marker_end + 1) or ''
    return {id, value, redis.call('HGET', DATA, ARGV[3] .. id .. ARGV[4]) or ''}`,

  /** The arguments are the command, its two bounds, the limit, and "1" for data. */
  cairnfsScan: "return rows(redis.call(ARGV[1], ORDER, ARGV[2], ARGV[3], 'LIMIT', 0, ARGV[4]), ARGV[5] == '1')",

  /**
   * The arguments are the number of checks, the number of puts, and "1" to go past maxmemory. Then come the checks (key,
   * "1" if the row must exist, value), the puts (key, value, data) and the keys to delete.
   * A full server refuses a script only at its first write, and only if that could take memory. So to go past maxmemory,
   * the script starts by deleting the empty key, which no row has.
   */
  cairnfsCommit: `
    local first_put = 4 + 3 * ARGV[1]
    local first_delete = first_put + 3 * ARGV[2]
    for i = 4, first_put - 1, 3 do
      if redis.call('HGET', VALUES, ARGV[i]) ~= (ARGV[i + 1] == '1' and ARGV[i + 2]) then return 0 end
    end
    if ARGV[3] == '1' then redis.call('HDEL', DATA, '') end
    for i = first_put, first_delete - 1, 3 do
      if redis.call('HSET', VALUES, ARGV[i], ARGV[i + 1]) == 1 then redis.call('ZADD', ORDER, 0, ARGV[i]) end
      if ARGV[i + 2] == '' then redis.call('HDEL', DATA, ARGV[i]) else redis.call('HSET', DATA, ARGV[i], ARGV[i + 2]) end
    end
    for i = first_delete, #ARGV do
      redis.call('HDEL', VALUES, ARGV[i])
      redis.call('HDEL', DATA, ARGV[i])
      redis.call('ZREM', ORDER, ARGV[i])
    end
    return 1`,
};

export type ScriptName = keyof typeof BODIES;

export const SCRIPTS = Object.entries(BODIES).map(([name, body]) => ({ name, lua: `${PRELUDE}\n${body}` }));
