import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { SortedList } from "../../cache/sorted_list.ts";

test("a sorted list agrees with a sorted array while its chunks split and join", () => {
  const run = fc.record({
    adds: fc.boolean(),
    from: fc.nat(2999),
    step: fc.constantFrom(1, 7, 2999),
    count: fc.nat(3000),
  });
  fc.assert(
    fc.property(fc.array(run, { maxLength: 8 }), fc.nat(3000), fc.nat(3000), (runs, start, length) => {
      const [list, model] = [new SortedList<number>((a, b) => a - b), new Set<number>()];
      for (const { adds, from, step, count } of runs) {
        for (let index = 0; index < count; index++) {
          const item = (from + index * step) % 3000;
          if (!adds) list.delete(item), model.delete(item);
          else if (!model.has(item)) list.add(item), model.add(item);
        }
        const sorted = [...model].sort((a, b) => a - b);
        assert.deepEqual([list.size, list.slice().join()], [sorted.length, sorted.join()]);
        assert.equal(list.slice(start, start + length).join(), sorted.slice(start, start + length).join());
        assert.equal(list.rank((item) => item >= start), sorted.filter((item) => item < start).length);
      }
    }),
    { seed: 3, numRuns: 25 },
  );
});
