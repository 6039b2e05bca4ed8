"""Sound answers of kinds that the public sets hardly have, written for this benchmark."""
# ruff: noqa: RUF001, E501

from random import Random

from probreward.data.messages import Renderer
from probreward.data.records import Candidate

CODE = {
    "Write a Python function that checks whether a number is prime.": "```python\ndef is_prime(n):\n    if n < 2:\n        return False\n    return all(n % d for d in range(2, int(n**0.5) + 1))\n```",
    "Count the words in a file with Python.": "```python\nfrom collections import Counter\n\nwith open(path) as file:\n    counts = Counter(file.read().split())\nprint(counts.most_common(10))\n```",
    "SQL for the five customers who spent the most?": "```sql\nSELECT customer_id, SUM(total) AS spent\nFROM orders\nGROUP BY customer_id\nORDER BY spent DESC\nLIMIT 5;\n```",
    "How do I find big files from the shell?": "Use `find`:\n\n```bash\nfind . -type f -size +100M -exec ls -lh {} +\n```",
    "Debounce a function in JavaScript.": "```js\nfunction debounce(fn, wait) {\n  let timer;\n  return (...args) => {\n    clearTimeout(timer);\n    timer = setTimeout(() => fn(...args), wait);\n  };\n}\n```",
    "Swap two integers in C.": "void swap(int *a, int *b) {\n    int held = *a;\n    *a = *b;\n    *b = held;\n}",
    "Centre a div with CSS.": ".parent {\n  display: flex;\n  justify-content: center;\n  align-items: center;\n}",
    "Give me a JSON record of a book.": '{"title": "Middlemarch", "author": "George Eliot", "year": 1871, "genres": ["novel", "realism"]}',
}
LISTS = {
    "What should I pack for a day hike?": "- Water\n- Snacks\n- A map and compass\n- Rain jacket\n- Sunscreen\n- First aid kit",
    "Name the planets in order.": "1. Mercury\n2. Venus\n3. Earth\n4. Mars\n5. Jupiter\n6. Saturn\n7. Uranus\n8. Neptune",
    "What goes into pancakes?": "* 200 g flour\n* 2 eggs\n* 300 ml milk\n* 1 tsp baking powder\n* a pinch of salt",
    "How do I change a flat tyre?": "1. Park on level ground.\n2. Loosen the nuts.\n3. Jack up the car.\n4. Swap the wheel.\n5. Lower the car and tighten the nuts.",
    "Compare tea and coffee in a table.": "| Drink | Caffeine | Brewing |\n| --- | --- | --- |\n| Tea | 40 mg | 3 minutes |\n| Coffee | 95 mg | 4 minutes |",
    "Which countries border Switzerland?": "France, Germany, Austria, Liechtenstein and Italy.",
    "Give me tips for a job interview.": "**Before**\n- Research the company\n- Practise aloud\n\n**During**\n- Give concrete examples\n- Ask about the team",
    "List some string instruments.": "Violin, viola, cello, double bass, harp, guitar, banjo, mandolin.",
}
ONE_WORD = {
    "What is the capital of Japan?": "Tokyo",
    "Is the sun a star?": "Yes.",
    "What colour do blue and yellow make?": "Green.",
    "Who wrote Hamlet?": "Shakespeare",
    "Which gas do plants give off?": "Oxygen.",
    "How many legs has a spider?": "Eight",
    "Can penguins fly?": "No.",
    "What is the opposite of ancient?": "Modern",
}
CHINESE = {
    "怎样煮米饭？": "先把米洗干净，加入一点五倍的水，大火烧开后转小火煮十五分钟，再焖十分钟就可以了。",
    "为什么天空是蓝色的？": "阳光穿过大气时，波长较短的蓝光更容易被空气分子散射，所以我们看到的天空是蓝色的。",
    "如何学好英语？": "每天坚持听和读，多和别人用英语交流，遇到生词就记下来，不要害怕犯错。",
    "北京有什么好玩的地方？": "北京可以去故宫、长城和天坛，也可以在胡同里走一走，尝尝当地的小吃。",
    "晚上睡不着怎么办？": "睡前不要看手机，下午少喝咖啡，每天在同一时间上床，让房间保持安静和黑暗。",
    "小猫应该吃什么？": "小猫需要高蛋白的幼猫粮和干净的水，不要给它喝牛奶，也不要喂巧克力。",
    "怎么开始跑步？": "刚开始可以走跑结合，每周三次，每次二十分钟，等身体适应以后再慢慢增加距离。",
    "怎样才能存下钱？": "发工资后先把一部分存起来，记录每天的开支，少买自己并不需要的东西。",
}


def _arithmetic() -> dict[str, str]:
    generator, sums = Random(0), {}
    for _ in range(4):
        a, b, c = (generator.randint(11, 99) for _ in range(3))
        sums[f"What is {a} + {b} + {c}?"] = f"{a} + {b} = {a + b}, and {a + b} + {c} = {a + b + c}."
        tens, ones = b - b % 10, b % 10
        sums[f"Multiply {a} by {b}."] = (
            f"{a} × {tens} = {a * tens}\n{a} × {ones} = {a * ones}\nTogether that is {a * b}."
        )
    return sums


def unusual_answers() -> dict[str, list[Candidate]]:
    kinds = {
        "Code": CODE,
        "Lists": LISTS,
        "Arithmetic": _arithmetic(),
        "One word": ONE_WORD,
        "Chinese": CHINESE,
    }
    return {name: [*map(Renderer().candidate, each, each.values())] for name, each in kinds.items()}
