// Checkbox selection of gallery images for a bulk decision.

const form = document.getElementById("gallery");
const actionBar = form?.querySelector(".bulk");

function updateSelection(changedInput) {
  const checkboxes = [...form.querySelectorAll(".image-checkbox")];
  const selectPage = form.querySelector("[data-whole-page]");
  const selectAll = form.elements.everything;
  if (changedInput === selectPage || changedInput === selectAll) {
    for (const checkbox of checkboxes) checkbox.checked = changedInput.checked;
  }
  selectPage.checked = checkboxes.every((checkbox) => checkbox.checked);
  if (selectAll && !selectPage.checked) selectAll.checked = false;
  const selectedCount = selectAll?.checked
    ? Number(selectAll.dataset.count)
    : checkboxes.filter((checkbox) => checkbox.checked).length;
  actionBar.hidden = !selectedCount;
  actionBar.querySelector("[data-selected]").textContent = `${selectedCount.toLocaleString("en")} selected`;
}

if (actionBar) {
  form.addEventListener("change", ({ target }) => updateSelection(target));
  addEventListener("pageshow", () => updateSelection(null));
}
