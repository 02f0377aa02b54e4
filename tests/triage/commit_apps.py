"""One small shop in each of four languages, harmless commits for it, and its stack traces."""

import json

from tests.support.repositories import History

VIEWS, PRICING, STORE, SETTINGS = (f"shop/{name}.py" for name in ("views", "pricing", "store", "settings"))
PYTHON = {
    VIEWS: """\
from shop import pricing, store

@app.get("/orders/<order_id>")
def show_order(order_id):
    order = store.load_order(order_id)
    return render(order)

@app.get("/cart/total")
def cart_total():
    cart = store.load_cart(session.user)
    total = pricing.total_of(cart)
    payments.authorise(total)
    return {"total": total}
""",
    PRICING: """\
from shop.settings import BATCH_SIZE

def total_of(cart):
    # Prices are in cents.
    coupon = find_coupon(cart.code)
    subtotal = sum(item["price"] for item in cart.items)
    if coupon is None:
        return subtotal
    return subtotal - coupon.amount

def find_coupon(code):
    return COUPONS.get(code)

def rate_for(country):
    return RATES.get(country, DEFAULT_RATE)

def tax_of(cart):
    rate = rate_for(cart.country)
    batches = len(cart.items) / BATCH_SIZE
    return batches * rate.percent
""",
    STORE: """\
import requests

def load_order(order_id):
    conn = pool.getconn()
    try:
        row = conn.execute("SELECT id, ship_date FROM orders WHERE id = %s", order_id)
    finally:
        conn.close()
    return row

def load_cart(user):
    reply = requests.get(settings.CART_URL, timeout=settings.CART_TIMEOUT)
    return reply.json()
""",
    SETTINGS: 'BATCH_SIZE = 50\nCART_URL = "http://carts.internal:8080/v1/carts"\nCART_TIMEOUT = 5.0\nPOOL_SIZE = 20\n',
    "requirements.txt": "flask==3.0.0\nrequests==2.31.0\nPyYAML==5.4\n",
    "README.md": "# Shop\n",
}

SERVICE, REPOSITORY, CONTROLLER = (
    f"src/main/java/com/acme/shop/{name}.java" for name in ("OrderService", "CustomerRepository", "OrderController")
)
PROPERTIES = "src/main/resources/application.properties"
JAVA = {
    CONTROLLER: """\
@RestController
@RequestMapping("/orders")
public class OrderController {
    @GetMapping("/{id}")
    public Order show(@PathVariable long id) {
        return service.describe(id);
    }

    @PostMapping
    public Order create(@RequestBody Order order) {
        return service.place(order);
    }
}
""",
    SERVICE: """\
public class OrderService {
    public Order describe(long id) {
        Order order = orders.findById(id);
        Customer customer = customers.lookup(order.getCustomerId());
        order.setCity(customer.getAddress().getCity());
        return order;
    }

    public Order place(Order order) {
        return orders.save(mapper.convertValue(order, Order.class));
    }
}
""",
    REPOSITORY: """\
public class CustomerRepository {
    public Customer lookup(long id) {
        return find(id).orElse(Customer.GUEST);
    }

    public int count() {
        return all.size();
    }
}
""",
    PROPERTIES: "spring.datasource.hikari.maximum-pool-size=30\nshop.mail.sender=shop@example.test\n",
    "pom.xml": """\
<dependency>
  <artifactId>jackson-databind</artifactId>
  <version>2.15.2</version>
</dependency>
<!-- web -->
<!-- and -->
<!-- more -->
<dependency>
  <artifactId>spring-web</artifactId>
  <version>6.1.1</version>
</dependency>
""",
    "README.md": "# Shop\n",
}

HANDLER, CACHE = "internal/api/handler.go", "internal/cache/cache.go"
GO = {
    "cmd/shop/main.go": (
        'func main() {\n\tmux.HandleFunc("GET /orders/{id}", h.Order)\n\tmux.HandleFunc("/cart/total", h.Total)\n}\n'
    ),
    HANDLER: """\
package api

func (h *Handler) Order(w http.ResponseWriter, r *http.Request) {
	parts := strings.Split(r.URL.Path, "/")
	if len(parts) < 3 {
		return
	}
	write(w, h.cache.Fetch(parts[2]))
}

func (h *Handler) Total(w http.ResponseWriter, r *http.Request) {
	amount, err := strconv.ParseFloat(r.FormValue("amount"), 64)
	if err != nil {
		log.Error("cannot read the amount", "err", err)
	}
	write(w, amount)
}
""",
    CACHE: """\
package cache

func (c *Cache) Fetch(key string) Order {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hits[key]++
	return c.items[key]
}
""",
    "README.md": "# Shop\n",
}

CART, ROUTES = "src/services/cart.ts", "src/routes/index.ts"
NODE = {
    ROUTES: """\
router.get('/cart/total', async (req, res) => {
  res.json(await totalOf(req.user));
});

router.get('/orders/:id', async (req, res) => {
  res.json(await orders.find(req.params.id));
});
""",
    CART: """\
export async function totalOf(user: User): Promise<number> {
  const cart = await carts.load(user.id);
  const items = cart?.items ?? [];
  return items.reduce((sum, item) => sum + item.price, 0);
}

export function label(cart: Cart): string {
  return `${cart.id}`;
}

export function serialise(order: Order) {
  return { id: order.id, total_cents: order.total };
}
""",
    "package.json": '{\n  "dependencies": {\n    "express": "4.18.0",\n    "ioredis": "5.3.0"\n  }\n}\n',
    "README.md": "# Shop\n",
}


def history_of(files, *commits):
    """The commits, between others that only touch comments, tests and documents, under alarming messages."""
    history, code = History(files), [path for path in files if path.endswith((".py", ".java", ".go", ".ts"))]
    history.commit("Fix KeyError, NullPointerException and timeout", {"README.md": "price coupon customer pool\n"})
    for subject, changes in commits:
        history.commit(subject, changes)
    header = {path: f"{'#' if path.endswith('.py') else '//'} Licensed\n\n{history.trees[-1][path]}" for path in code}
    history.commit("Add licence headers", header)
    history.commit("Test total_of", {"tests/test_total.py": "def test():\n    assert item['unit_price']\n"})
    return history


def python_trace(history, error, *frames, library=None):
    lines = ["ERROR Exception on /cart/total [GET]", "Traceback (most recent call last):"]
    lines += ['  File "/usr/lib/python3.12/site-packages/flask/app.py", line 880, in dispatch', "    return view()"]
    for path, function, text in frames:
        number = history.line(path, text)
        source = history.trees[-1][path].split("\n")[number - 1].strip()
        lines += [f'  File "/srv/{path}", line {number}, in {function}', f"    {source}"]
    lines += [f'  File "/usr/lib/python3.12/site-packages/{library}", line 9, in send', "    raise"] if library else []
    return "\n".join([*lines, error])


def java_trace(history, error, *frames, library=None):
    lines = ["ERROR Request failed", error, *([f"\tat {library}"] if library else [])]
    for path, function, text in frames:
        name = path.rpartition("/")[2]
        lines.append(f"\tat com.acme.shop.{name[:-5]}.{function}({name}:{history.line(path, text)})")
    return "\n".join(
        [*lines, "\tat org.springframework.web.servlet.FrameworkServlet.service(FrameworkServlet.java:885)"]
    )


def go_trace(history, error, *frames):
    lines = [error, "", "goroutine 7 [running]:"]
    for path, function, text in frames:
        lines += [
            f"example.test/shop/{function}(0xc000010000, {{0x1, 0x2}})",
            f"\t/build/{path}:{history.line(path, text)} +0x1d",
        ]
    return "\n".join(
        [*lines, "net/http.HandlerFunc.ServeHTTP(0x0)", "\t/usr/local/go/src/net/http/server.go:2136 +0x29"]
    )


def node_trace(error, *frames):
    frames = [*frames, "Layer.handle [as handle_request] (/app/node_modules/express/lib/router/layer.js:95:5)"]
    stack = "\n    at ".join([error, *frames])
    return json.dumps(
        {"level": 50, "msg": "request failed", "err": {"message": error.partition(": ")[2], "stack": stack}}
    )
