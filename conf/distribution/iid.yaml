# Every hospital gets the same share of each class.
name: iid
shares: null             # relative sizes, such as [65, 35]; null is equal
