const element = document.getElementById("api");

SwaggerUIBundle({
  domNode: element,
  url: element.dataset.schema,
  validatorUrl: null,
  defaultModelsExpandDepth: -1,
  requestInterceptor(request) {
    request.headers["X-CSRFToken"] = element.dataset.csrf;
    return request;
  },
});

function syncTheme() {
  const { classList, dataset } = document.documentElement;
  classList.toggle("dark-mode", dataset.bsTheme === "dark"); // The class that Swagger UI reads.
}
syncTheme();
document.addEventListener("themechange", syncTheme);
