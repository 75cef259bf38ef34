const TOPICS = [/pizza|pasta|hungry|饺子/i, /dog|puppy/i, /rain|weather/i];

/** Stands in for a model: one dimension per topic. It records the documents that it was given. */
export function topicEmbedder() {
  const documents = [];
  const embed = async (texts, kind) => {
    if (kind === "document") documents.push(...texts);
    return texts.map((text) => TOPICS.map((topic) => Number(topic.test(text))));
  };
  return { embed, documents };
}
