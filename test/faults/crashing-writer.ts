// Changes files from several tasks at once until it is killed, and prints each change that was acknowledged.
import { writeSync } from "node:fs";
import { openThreePlaces } from "../support/three-places.ts";

const [folder, url, place, name] = process.argv.slice(2);
const files = (await openThreePlaces(folder, { url })).as({ userId: "alice", runId: name });
const acknowledge = (change) => writeSync(1, `${JSON.stringify(change)}\n`);

const tasks = {
  overwrite: (word, round) => files.write(`${place}/shared`, word.repeat(round % 4 ? 200 : 20_000)),
  create: (word) => files.write(`${place}/new/${name}/${word.trim()}`, word.repeat(200)),
  append: (word) => files.append(`${place}/log`, word.repeat(200)),
};
for (const [task, change] of Object.entries(tasks)) {
  (async () => {
    for (let round = 0; ; round++) {
      const word = `${name}-${round}`.padEnd(16);
      acknowledge({ task, word, ...(await change(word, round)) });
    }
  })();
}
