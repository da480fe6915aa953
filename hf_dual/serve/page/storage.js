// What outlasts a reload. Each tab has its own, and a new tab starts with that of the last one, except for the key.

const places = isSecret => (isSecret ? ["sessionStorage"] : ["sessionStorage", "localStorage"]);

export function keep(name, value, isSecret = false) {
  for (const place of places(isSecret)) {
    try {
      window[place].setItem(`hf-dual ${name}`, JSON.stringify(value));
    } catch {
      // The browser allows no storage, or it is full. The page works all the same.
    }
  }
}

export function kept(name, isSecret = false) {
  try {
    return JSON.parse(places(isSecret).map(place => window[place].getItem(`hf-dual ${name}`)).find(Boolean) ?? null);
  } catch {
    return null;
  }
}
