// The user's work in one direction, and how it is carried from one version of the text to the next.
//
// The parts of a translation are strings, which are copied, and sentences. A sentence has its `source`, the server's
// `translations` and `doubts`, and once it has been checked a `finding`. Its `own` text is one that the user has chosen
// or, if it `isTyped`, written. `former` is what the user wrote before the source or the choice was changed.

const MOST_SET_ASIDE = 500;
const FINAL_MARK = /[\p{Sentence_Terminal}…]+$/u;

export const isSentence = part => typeof part !== "string";
export const textOf = part => (isSentence(part) ? part.own ?? part.translations[0] : part);
const wordsOf = sentence => sentence.source.toLowerCase().replace(/[\s\p{P}]+/gu, " ").trim();
const isUsers = sentence => sentence.own !== undefined || sentence.former !== undefined;

export class Work {
  // `setAside` has the user's sentences that have left the text, for when they come back.
  constructor({ sentences = [], setAside = [] } = {}) {
    Object.assign(this, { parts: [], sentences, setAside });
  }

  get text() {
    return this.parts.map(textOf).join("");
  }

  toJSON() {
    const bare = ({ source, own, isTyped, former }) => ({ source, own, isTyped, former });
    return { sentences: this.sentences.map(bare), setAside: this.setAside.map(bare) };
  }

  // A sentence that is still there remains the same object, and so keeps its place on the page and its focus.
  renew(parts) {
    const fresh = parts.filter(isSentence);
    const earlier = matched(this.sentences, fresh);
    const gone = this.sentences.filter(sentence => !earlier.includes(sentence));
    this.setAside = [...gone.filter(isUsers), ...this.setAside].slice(0, MOST_SET_ASIDE);
    let number = 0;
    this.parts = parts.map(part => (isSentence(part) ? this.#continued(earlier[number++], part, gone) : part));
    this.sentences = this.parts.filter(isSentence);
  }

  #continued(old, fresh, gone) {
    const index = old ? -1 : this.setAside.findIndex(one => one.own !== undefined && wordsOf(one) === wordsOf(fresh));
    old ??= index < 0 ? undefined : this.setAside.splice(index, 1)[0];
    if (!old) { // it may be one whose words have been changed, so that its edit no longer fits, but is worth offering
      const before = gone.find(one => isUsers(one) && overlap(one, fresh) >= 0.5);
      return Object.assign(fresh, { former: before?.isTyped ? before.own : before?.former });
    }
    const mark = fresh.translations[0].match(FINAL_MARK)?.[0] ?? "";
    if (old.own && !FINAL_MARK.test(old.source) && FINAL_MARK.test(fresh.source) && !FINAL_MARK.test(old.own)) {
      old.own += mark;
    }
    const isSame = old.source === fresh.source && old.translations && textOf(old) === (old.own ?? fresh.translations[0]);
    return Object.assign(old, fresh, { finding: isSame ? old.finding : undefined });
  }
}

function overlap(first, second) {
  const [ours, theirs] = [first, second].map(one => wordsOf(one).split(" "));
  return ours.filter(word => theirs.includes(word)).length / Math.max(ours.length, theirs.length);
}

// For each fresh sentence the old one with the same words. Equal ones are told apart by their places.
function matched(old, fresh) {
  const [ours, theirs] = [old.map(wordsOf), fresh.map(wordsOf)];
  const found = fresh.map(() => undefined);
  let start = 0;
  for (; start < fresh.length && ours[start] === theirs[start]; start++) found[start] = old[start];
  let [oldEnd, end] = [old.length, fresh.length];
  while (Math.min(oldEnd, end) > start && ours[oldEnd - 1] === theirs[end - 1]) found[--end] = old[--oldEnd];
  const waiting = Map.groupBy(old.slice(start, oldEnd), wordsOf);
  for (let index = start; index < end; index++) found[index] = waiting.get(theirs[index])?.shift();
  return found;
}
