// A host stays if each word of the search is in its row, or in the name of its team or its Gateway.
const search = document.querySelector("input");
const count = document.querySelector("output");
const all = count.textContent;
const hosts = [...document.querySelectorAll("article")].map((row) => {
  const parts = [row, row.closest(".team").firstElementChild, row.closest(".gateway").firstElementChild];
  return { row, text: parts.map((part) => part.textContent).join(" ").toLowerCase() };
});

search.addEventListener("input", () => {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const { row, text } of hosts) row.hidden = !words.every((word) => text.includes(word));
  for (const section of document.querySelectorAll("section")) {
    section.hidden = !section.querySelector("article:not([hidden])");
  }
  count.textContent = words.length ? `${hosts.filter(({ row }) => !row.hidden).length} of ${all}` : all;
});
