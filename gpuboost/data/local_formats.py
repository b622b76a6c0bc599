"""Text that plainly holds numbers, dates or times, but in a form whose reading would be a guess.

1,234 and 01/02/2024 have two meanings each, and so has 5:30. These patterns only recognise.
"""

import re

_CURRENCY = r"([A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF)"
LOCAL_NUMBER = re.compile(
    rf"""[-+−(]? ({_CURRENCY}\s?[-+−(]?)?
    ( \d+ ( ((,\d\d)*[,'\u2019\s]\d{{3}})* (\.\d+)? | ([.'\u2019\s]\d{{3}})* (,\d+)? ) | \.\d+ )
    \s? (%|{_CURRENCY})? \)?""",
    re.VERBOSE,
)
# Among other numbers these are debits, but a whole column of them is area codes.
IN_BRACKETS = re.compile(r"\(\d+\)")
# Only where a whole column has the same unit, after a space: 1011 AB and 320i are codes.
NUMBER_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s(?P<unit>[^\W\d][^\s\d]{0,7})")

_DAY = r"(0?[1-9]|[12]\d|3[01])"
_YEAR = r"(19|20)\d\d"
_MONTH = r"""(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?
    |sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)"""
_NO_WORDS = r"(?=$|\W+\d)"  # at most a time follows: 1 May Street is an address
LOCAL_DATE = re.compile(
    rf"""((mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?
    ( ({_DAY}[./-]){{2}} (\d\d){{1,2}}                         # 31/01/24
    | \d{{4}} ([./-]{_DAY}){{2}}                               # 2024/1/31
    | {_DAY}/{_YEAR} | {_YEAR}/(0[1-9]|1[0-2])                    # 01/2024
    | {_YEAR}\W?(q[1-4]|w\d\d) | q[1-4]\W?{_YEAR}              # 2024Q1
    | \d{{1,4}}(st|nd|rd|th)?\W? {_MONTH} (\W{{0,2}}\d{{2,4}} | {_NO_WORDS})  # 31-Jan-24
    | {_MONTH}\W{{1,2}} {_DAY}(st|nd|rd|th)? \W{{1,2}}\d{{2,4}}  # Jan 31, 2024
    | {_MONTH} (\.?\s{_DAY}(st|nd|rd|th)? | \W{{1,2}}(\d\d|{_YEAR})) {_NO_WORDS}  # Jan 31, Jan-24
    | {_DAY}\.?\s [^\W\d]{{3,10}}\.?\s {_YEAR}                 # 31. Januar 2024
    ) ([T\s,:].+)?""",
    re.VERBOSE | re.IGNORECASE,
)

LOCAL_TIME = re.compile(
    r"(-?\d+ days?,? \+?)?\d{1,3}(:[0-5]\d){1,2}([.,]\d+)?(\s?[ap]\.?m\.?)?|-?\d+ days?",
    re.IGNORECASE,
)
