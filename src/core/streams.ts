// Steps for sequences that are too long to hold in memory.

/** Merges streams that are each in rising order of rank. It asks all for their first element at once. */
export async function* mergeSorted<T>(
  streams: readonly AsyncIterator<T>[],
  rankOf: (element: T) => number,
): AsyncGenerator<T> {
  const firsts = await Promise.all(streams.map(async (stream) => ({ stream, next: await stream.next() })));
  const open = new Set(firsts.filter(({ next }) => !next.done));
  while (open.size > 0) {
    const least = open.values().reduce((a, b) => (rankOf(b.next.value) < rankOf(a.next.value) ? b : a));
    yield least.next.value;
    least.next = await least.stream.next();
    if (least.next.done) open.delete(least);
  }
}

/** The stream's elements in arrays of this size, and what is left in a shorter one. */
export async function* inChunks<T>(stream: AsyncIterable<T>, size: number): AsyncGenerator<T[]> {
  const chunk: T[] = [];
  for await (const element of stream) if (chunk.push(element) === size) yield chunk.splice(0);
  if (chunk.length > 0) yield chunk;
}
